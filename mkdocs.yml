site_name: mmtkit
site_dir: build/site
strict: true
validation: { anchors: warn, omitted_files: warn, unrecognized_links: warn }
hooks: [docs/commands.py]
exclude_docs: "*.py\n__pycache__/"

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

nav:
  - Installing: index.md
  - tutorial.md
  - Parts: [datasets.md, tokenize.md, features.md, models.md, pretrained.md, reranking.md, augment.md, analysis.md, studies.md, serving.md]
  - Figures: [papers.md, results.md, performance.md]
  - Inside: [architecture.md, extending.md]
  - Reference: [formats.md, commands.md, api.md, licences.md]

markdown_extensions:
  - toc: { toc_depth: 3 }
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            filters: ["!^_", "^__(init|call)__$"]
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
