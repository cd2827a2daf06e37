site_name: sbnn
theme: readthedocs
validation:
  anchors: warn
nav:
  - Quick start: index.md
  - Tasks:
      - Predict from a table: tables.md
      - Kinds of target: targets.md
      - Levels, groups, time and directions: structure.md
      - Judge the intervals: intervals.md
      - Understand a model: understanding.md
      - Totals, and the input behind a reading: questions.md
      - Deploy a model: deploying.md
      - State a prior: priors.md
      - Forecast: forecasts.md
      - Choose experiments: experiments.md
      - Train your own network: networks.md
      - Go large: scale.md
  - Reference:
      - Python: reference.md
      - Commands: commands.md
      - The model file: model-file.md
      - Glossary: glossary.md
  - Background:
      - Method: method.md
      - Benchmarks: benchmarks.md
      - When to use another tool: alternatives.md
      - Architecture: architecture.md
