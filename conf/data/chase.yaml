name: chase
layout: chase
structures: {1: vessel}
