layout: csv
