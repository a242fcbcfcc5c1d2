# clepr's pipeline 9ac1f281. `clepr upgrade` writes this file anew.
# Settings are in params.yaml. `survey` writes a stamp of each stage's code, settings and files to data/inputs,
# so a stage runs again exactly when one of them has changed.
# Outputs with `cache: false` under data/ and plots/ are personal data: git, `dvc push` and `dvc pull` skip them.
stages:
  survey:
    cmd: python -m clepr.stages.survey
    always_changed: true
    outs:
      - data/inputs: {cache: false}

  check:
    cmd: python -m clepr.stages.check
    params:
      - params.yaml:
    deps:
      - data/inputs/check
    outs:
      - data/checked: {cache: false}

  generate:
    cmd: python -m clepr.stages.generate
    params: ["demo"]
    deps:
      - data/inputs/generate
    outs:
      - data/demo: {cache: false, push: false}

  prepare:
    foreach: ${sets}
    do:
      cmd: python -m clepr.stages.prepare ${key}
      params: ["size", "sets.${key}"]
      deps:
        - data/inputs/prepare@${key}
        - data/inputs/images@${key}
        - data/checked
        - data/demo
      outs:
        - data/prepared/${key}: {cache: false, push: false}

  prepare_csv:
    foreach: ${csv_sets}
    do:
      cmd: python -m clepr.stages.prepare ${key}
      params: ["size", "csv_sets.${key}"]
      deps:
        - data/inputs/prepare_csv@${key}
        - data/inputs/images@${key}
        - data/checked
        - data/demo
      outs:
        - data/prepared/${key}: {cache: false, push: false}

  prepare_none:
    cmd: python -m clepr.stages.prepare none
    params: ["size"]
    deps:
      - data/inputs/prepare_none
      - data/checked
    outs:
      - data/prepared/none
      - data/runs/study/.keep

  pretrain:
    cmd: python -m clepr.stages.pretrain
    params: ["source", "seed", "network", "pretrain", "curve_images", "precision", "deterministic", "compile"]
    deps:
      - data/inputs/pretrain
      - data/prepared/${source}
    outs:
      - data/pretrained/main

  finetune:
    cmd: python -m clepr.stages.finetune
    params: ["method", "${method}", "source", "target", "p0", "seed", "network", "pretrain", "curve_images", "precision", "deterministic", "compile"]
    deps:
      - data/inputs/finetune
      - data/prepared/${source}
      - data/prepared/${target}
      - data/pretrained/main
    outs:
      - data/runs/main/model.safetensors
      - data/runs/main/training

  extract:
    cmd: python -m clepr.stages.extract
    params: ["source", "target", "precision", "deterministic"]
    deps:
      - data/inputs/extract
      - data/prepared/${source}
      - data/prepared/${target}
      - data/runs/main/model.safetensors
      - data/runs/main/training
    outs:
      - data/runs/main/features: {cache: false, push: false}

  extract_before:
    cmd: python -m clepr.stages.extract --before
    params: ["source", "target", "precision", "deterministic", "network"]
    deps:
      - data/inputs/extract_before
      - data/prepared/${target}
      - data/pretrained/main
    outs:
      - data/runs/before: {cache: false, push: false}

  evaluate:
    cmd: python -m clepr.stages.evaluate
    params: ["source", "target"]
    deps:
      - data/inputs/evaluate
      - data/prepared/${source}
      - data/prepared/${target}
      - data/runs/main/features
      - data/runs/main/training
      - data/runs/before
    outs:
      - data/runs/main/result.json
      - plots/curves.csv: {cache: false}
      - metrics/losses: {cache: false}
    metrics:
      - metrics/scores.json: {cache: false}

  group:
    cmd: python -m clepr.stages.group
    deps:
      - data/inputs/group
      - data/runs/main/features
      - data/runs/main/training
    outs:
      - data/runs/main/groups.csv: {cache: false, push: false}

  study_pretrain:
    foreach: ${study_sources}
    do:
      cmd: python -m clepr.stages.pretrain ${item}
      params: ["network", "pretrain", "curve_images", "precision", "deterministic", "compile"]
      deps:
        - data/inputs/study_pretrain@${item}
        - data/prepared/${item}
      outs:
        - data/pretrained/study/${item}

  study_train:
    foreach: ${study}
    do:
      cmd: python -m clepr.stages.study ${key} --no-score
      params: ["study.${key}", "${item.method}", "network", "pretrain", "curve_images", "precision", "deterministic", "compile"]
      deps:
        - data/inputs/study_train@${key}
        - data/prepared/${item.source}
        - data/prepared/${item.target}
        - data/pretrained/study/${item.source}
      outs:
        - data/runs/study/${key}/model.safetensors
        - data/runs/study/${key}/training

  study:
    foreach: ${study}
    do:
      cmd: python -m clepr.stages.study ${key} --no-train
      params: ["study.${key}", "precision", "deterministic"]
      deps:
        - data/inputs/study@${key}
        - data/prepared/${item.source}
        - data/prepared/${item.target}
        - data/runs/study/${key}/model.safetensors
        - data/runs/study/${key}/training
      outs:
        - data/runs/study/${key}/features: {cache: false, push: false}
        - data/runs/study/${key}/result.json
      metrics:
        - metrics/study/${key}.json: {cache: false}

  tables:
    cmd: python -m clepr.stages.tables
    params:
      - params.yaml:
    deps:
      - data/inputs/tables
      - data/runs/main/result.json
      - data/runs/main/training
      - data/runs/study
    outs:
      - metrics/tables: {cache: false}

  tsne:
    cmd: python -m clepr.stages.tsne
    params: ["target", "study"]
    deps:
      - data/inputs/tsne
      - data/runs/main/result.json
      - data/runs/main/features
      - data/runs/study
    outs:
      - plots/tsne

  figures:
    cmd: python -m clepr.stages.figures
    params:
      - params.yaml:
    deps:
      - data/inputs/figures
      - data/runs/main/result.json
      - data/runs/main/training
      - data/runs/main/model.safetensors
      - data/runs/main/features
      - data/runs/main/groups.csv
      - data/runs/study
      - data/prepared/${target}
    outs:
      - plots/figures
      - plots/private: {cache: false, push: false}

  report:
    cmd: python -m clepr.stages.report
    params:
      - params.yaml:
    deps:
      - data/inputs/report
      - data/runs/main/result.json
      - data/runs/main/groups.csv
      - data/runs/study
      - data/prepared/${target}
      - metrics/tables
      - plots/figures
      - plots/private
      - plots/tsne
    outs:
      - plots/report.html: {cache: false, push: false}
      - plots/groups: {cache: false, push: false}

artifacts:
  model:
    path: data/runs/main/model.safetensors
    type: model
    desc: The main experiment's model, adapted to the target

plots:
  - mAP: {x: epoch, y: {plots/curves.csv: mAP}}
  - metrics/losses: {x: epoch}
  - share kept: {x: epoch, y: {plots/curves.csv: kept_share}}
  - clusters: {x: epoch, y: {plots/curves.csv: [clusters, unclustered]}}
