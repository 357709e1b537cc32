site_name: thresholdout
strict: true
use_directory_urls: false
theme: {name: readthedocs, highlightjs: false}
validation: {anchors: warn}
nav:
  - index.md
  - Tasks: [replicating.md, choosing.md, server.md, genomics.md, stepwise.md]
  - Background: [concepts.md, budget.md, files.md, scale.md, screening.md, guarantees.md, performance.md]
  - Reference: [api.md, architecture.md]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            docstring_style: numpy
            docstring_options: {warnings: false}
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
