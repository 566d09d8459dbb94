site_name: workbench
site_description: Did the change help your segmentation model, or did the seed?
strict: true
exclude_docs: "*.py"

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # its fonts would come from another host
  icon: {logo: material/scale-balance}
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey}
    - {media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey}
extra: {generator: false}
extra_css: [site.css]

plugins:
  - search:
      separator: '[\s\-,:!=\[\]()"`/]+|\.(?!\d)'  # so that `gamma` finds loss.gamma=2

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true}

nav:
  - Start:
      - Overview: index.md
      - Tutorial: tutorial.md
  - How-tos:
      - howto-new-loss.md
      - howto-scans.md
      - howto-own-script.md
      - howto-lightning.md
      - howto-nnunet.md
      - howto-seeds.md
      - howto-fives.md
  - "Guides: training":
      - sweeps.md
      - data.md
      - training.md
      - trainers.md
      - clusters.md
      - predicting.md
  - "Guides: results":
      - scoring.md
      - importing.md
      - reading.md
      - effects.md
      - planning.md
      - results.md
      - figures.md
      - paper.md
      - readers.md
      - records.md
  - "Guides: challenges":
      - leaderboards.md
      - challenges.md
      - programs.md
      - xpress.md
  - Reference:
      - glossary.md
      - commands.md
      - keys.md
      - metrics.md
      - formats.md
      - record-format.md
  - Explanation:
      - statistics.md
      - study.md
      - performance.md
      - architecture.md
