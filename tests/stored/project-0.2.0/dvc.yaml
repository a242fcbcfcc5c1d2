# Settings are in params.yaml. A stage depends on requirements.txt, which pins clepr.
# `push: false` keeps images, and what is computed from single images, out of `dvc push`.
stages:
  prepare:
    foreach: ${sets}
    do:
      cmd: python -m clepr.stages.prepare ${key}
      params: [size, "sets.${key}"]
      deps:
        - ${item.path}
        - requirements.txt
      outs:
        - data/prepared/${key}: {push: false}

  prepare_csv:
    foreach: ${csv_sets}
    do:
      cmd: python -m clepr.stages.prepare ${key}
      params: [size, "csv_sets.${key}"]
      deps:
        - ${item.path}
        - ${item.images}
        - requirements.txt
      outs:
        - data/prepared/${key}: {push: false}

  prepare_none:
    cmd: python -m clepr.stages.prepare none
    params: [size]
    deps:
      - requirements.txt
    outs:
      - data/prepared/none
      - data/runs/study/.keep

  pretrain:
    cmd: python -m clepr.stages.pretrain
    params: [source, seed, network, pretrain, curve_images, precision, deterministic, compile]
    deps:
      - data/prepared/${source}
      - requirements.txt
    outs:
      - data/pretrained/main

  finetune:
    cmd: python -m clepr.stages.finetune
    params: [method, "${method}", source, target, p0, seed, network, pretrain, curve_images, precision, deterministic, compile]
    deps:
      - data/prepared/${source}
      - data/prepared/${target}
      - data/pretrained/main
      - requirements.txt
    outs:
      - data/runs/main/model.safetensors
      - data/runs/main/training

  extract:
    cmd: python -m clepr.stages.extract
    params: [source, target, precision, deterministic]
    deps:
      - data/prepared/${source}
      - data/prepared/${target}
      - data/runs/main/model.safetensors
      - data/runs/main/training
      - requirements.txt
    outs:
      - data/runs/main/features: {push: false}

  extract_before:
    cmd: python -m clepr.stages.extract --before
    params: [source, target, network, precision, deterministic]
    deps:
      - data/prepared/${source}
      - data/prepared/${target}
      - data/pretrained/main
      - requirements.txt
    outs:
      - data/runs/before: {push: false}

  evaluate:
    cmd: python -m clepr.stages.evaluate
    params: [source, target]
    deps:
      - data/prepared/${source}
      - data/prepared/${target}
      - data/runs/main/features
      - data/runs/main/training
      - data/runs/before
      - requirements.txt
    outs:
      - data/runs/main/result.json
      - plots/curves.csv: {cache: false}
    metrics:
      - metrics/scores.json: {cache: false}

  group:
    cmd: python -m clepr.stages.group
    deps:
      - data/runs/main/features
      - data/runs/main/training
      - requirements.txt
    outs:
      - data/runs/main/groups.csv: {push: false}

  study_pretrain:
    foreach: ${study_sources}
    do:
      cmd: python -m clepr.stages.pretrain ${item}
      params: [network, pretrain, curve_images, precision, deterministic, compile]
      deps:
        - data/prepared/${item}
        - requirements.txt
      outs:
        - data/pretrained/study/${item}

  study:
    foreach: ${study}
    do:
      cmd: python -m clepr.stages.study ${key}
      params: ["study.${key}", "${item.method}", network, pretrain, curve_images, precision, deterministic, compile]
      deps:
        - data/prepared/${item.source}
        - data/prepared/${item.target}
        - data/pretrained/study/${item.source}
        - requirements.txt
      outs:
        - data/runs/study/${key}: {push: false}
      metrics:
        - metrics/study/${key}.json: {cache: false}

  tables:
    cmd: python -m clepr.stages.tables
    params:
      - params.yaml:
    deps:
      - data/runs/main/result.json
      - data/runs/main/training
      - data/runs/study
      - requirements.txt
    outs:
      - metrics/tables: {cache: false}

  tsne:
    cmd: python -m clepr.stages.tsne
    params: [target, study]
    deps:
      - data/runs/main/result.json
      - data/runs/main/training
      - data/runs/study
      - data/runs/main/features
      - data/prepared/${target}
      - requirements.txt
    outs:
      - plots/tsne

  figures:
    cmd: python -m clepr.stages.figures
    params:
      - params.yaml:
    deps:
      - data/runs/main/result.json
      - data/runs/main/training
      - data/runs/study
      - data/runs/main/model.safetensors
      - data/runs/main/features
      - data/runs/main/groups.csv
      - data/prepared/${target}
      - requirements.txt
    outs:
      - plots/figures
      - plots/private: {push: false}

  report:
    cmd: python -m clepr.stages.report
    params:
      - params.yaml:
    deps:
      - data/runs/main/result.json
      - data/runs/main/training
      - data/runs/study
      - metrics/tables
      - plots/figures
      - plots/private
      - plots/tsne
      - requirements.txt
    outs:
      - plots/report.html: {push: false}

plots:
  - mAP: {x: epoch, y: {plots/curves.csv: mAP}}
  - loss: {x: epoch, y: {plots/curves.csv: loss}}
  - loss terms: {x: epoch, y: {plots/curves.csv: [ce, ce_soft, triplet, triplet_soft, contrast]}}
  - share kept: {x: epoch, y: {plots/curves.csv: kept_share}}
  - clusters: {x: epoch, y: {plots/curves.csv: [clusters, unclustered]}}
