# CHASE_DB1's fundus photographs, in data.root.
name: chase
layout: chase
structures: {1: vessel}
