# Try a change with `dvc exp run -S seed=1`, or edit this file and run `dvc repro`.
method: clepr                     # one with a block below, or a file in methods/
source: day                       # the labelled set, or none
target: dusk                      # the set to adapt to
p0: null                          # share kept at first; null: the method's own
seed: 0                           # of pre-training and adaptation

version: 2                        # of this file's format
preset: demo                      # gives the value of any setting that this file lacks

sets:                             # name: {path, kind, folders, camera_pattern, pattern}
  day: {path: data/demo/day, kind: auto, folders: null, camera_pattern: null, pattern: null}
  dusk: {path: data/demo/dusk, kind: auto, folders: null, camera_pattern: null, pattern: null}
csv_sets: {}                      # the same, for sets that a CSV describes

demo:                             # the generated sets
  identities: 60                  # to train on, in each domain
  test_identities: 40             # to score on
  cameras: 4                      # in each domain
  shots: 3                        # of an identity by a camera

size:                             # what images are resized to
  person: [64, 32]                # height and width
  vehicle: [48, 48]               # height and width

network:                          # the encoder's backbone
  backbone: resnet18.tv_in1k      # any timm model
  weights: null                   # a local file; null: timm downloads the backbone's
  ibn: false                      # IBN-a ResNet; needs its own weights file
  last_stride: 1                  # of a ResNet's last stage

precision: auto                   # auto: 16 bits where the hardware has them
deterministic: false              # the same bytes on a GPU too, more slowly
compile: auto                     # torch.compile; auto: long runs on a GPU
curve_images: null                # test images behind the mAP curve; null: all

processes: 1                      # on each machine, one to a GPU
machines: 1                       # that train together
address: '127.0.0.1:29500'        # where the other machines reach this one

pretrain:                         # the two source networks
  epochs: 4                       # rounds of labelling and training
  steps: 25                       # steps an epoch
  batch_size: 32                  # images a step
  images_per_label: 4             # images of one label in a batch
  bn_group: null                  # images that a BatchNorm sees together; null: all
  lr: 0.00035                     # Adam's rate
  weight_decay: 0.0005            # added to the gradient
  warmup_epochs: 1                # the rate rises from 1% over these
  decay_epochs: [3]               # the rate falls to a tenth after each
  anneal: 0.0                     # last share of the run, over which the rate falls to 0
  pad: 2                          # pixels added on each side before the crop
  pad_with_edge: false            # repeat the edge; otherwise black
  erase: 0.0                      # chance of random erasing
  grey_patch: 0.0                 # chance that a patch is turned grey
  jitter: 0.0                     # strength of random brightness, contrast and colour cast
  score_every: 40                 # epochs between points of the mAP curve
  smoothing: 0.1                  # label smoothing
  margin: 0.3                     # of the triplet loss; null: its softmax form

study_sources: [day]              # each is pre-trained once, for all its study runs
study:                            # run name: {method, source, target, any overrides}
  clepr_p0_05: {method: clepr, source: day, target: dusk, p0: 0.5}
  clepr_l1: {method: clepr, source: day, target: dusk, clepr: {contrast: l1}}
  clepr_l3: {method: clepr, source: day, target: dusk, clepr: {contrast: l3}}
  p2lr: {method: p2lr, source: day, target: dusk}
  mmt: {method: mmt, source: day, target: dusk}
  spcl: {method: spcl, source: day, target: dusk}
  cluster_contrast: {method: cluster_contrast, source: day, target: dusk}
  camera_contrast: {method: camera_contrast, source: day, target: dusk}

camera_contrast:                  # Camera Contrast
  epochs: 6                       # rounds of labelling and training
  steps: 25                       # steps an epoch; 0: only the last layer is fitted
  batch_size: 32                  # images a step
  images_per_label: 4             # images of one label in a batch
  bn_group: null                  # images that a BatchNorm sees together; null: all
  lr: 0.0012                      # Adam's rate
  weight_decay: 0.0005            # added to the gradient
  warmup_epochs: 1                # the rate rises from 1% over these
  decay_epochs: []                # the rate falls to a tenth after each
  anneal: 0.3                     # last share of the run, over which the rate falls to 0
  pad: 2                          # pixels added on each side before the crop
  pad_with_edge: false            # repeat the edge; otherwise black
  erase: 0.5                      # chance of random erasing
  grey_patch: 0.0                 # chance that a patch is turned grey
  jitter: 0.2                     # strength of random brightness, contrast and colour cast
  score_every: 1                  # epochs between points of the mAP curve
  k1: 12                          # neighbours that may be reciprocal
  k2: 3                           # neighbours that are averaged
  radius: 0.5                     # DBSCAN's, as a Jaccard distance
  min_points: 4                   # DBSCAN's
  temperature: 0.05               # of the contrastive loss
  momentum: 0.1                   # of the clusters' vectors
  pooling: gem                    # average or gem
  enlargement: 1.0                # of each image's sides; the work grows with its square
  last_stage: true                # keep the backbone's last stage, the dearest
  first_stage_learns: true        # train the backbone's first stage too
  stripes: 4                      # horizontal parts that are pooled apart
  texture_share: 0.5              # of the embedding, read from early stages; 0: none
  camera_k1: 5                    # neighbours within the camera; k1 counts those across
  camera_k2: 4                    # most neighbours averaged within the camera
  camera_statistics: true         # label with each camera's own BatchNorm statistics
  first_linked: 0.15              # of the matches between cameras' groups, merged in the first epoch
  last_linked: 0.8                # and in the last
  drop_one_camera: true           # leave out clusters that only one camera saw
  proxy_weight: 1.5               # of the loss on (cluster, camera) proxies
  proxy_temperature: 0.07         # of that loss
  proxy_negatives: 50             # hardest proxies of other clusters
  whitening: 0.9                  # strength of the whitening within clusters; 0: none
  dimensions: 128                 # of the shipped embedding, at most; needs whitening

clepr:                            # CLEPR
  epochs: 6                       # rounds of labelling and training
  steps: 25                       # steps an epoch
  batch_size: 32                  # images a step
  images_per_label: 4             # images of one label in a batch
  bn_group: null                  # images that a BatchNorm sees together; null: all
  lr: 0.00035                     # Adam's rate
  weight_decay: 0.0005            # added to the gradient
  warmup_epochs: 0                # the rate rises from 1% over these
  decay_epochs: []                # the rate falls to a tenth after each
  anneal: 0.0                     # last share of the run, over which the rate falls to 0
  pad: 2                          # pixels added on each side before the crop
  pad_with_edge: true             # repeat the edge; otherwise black
  erase: 0.5                      # chance of random erasing
  grey_patch: 0.4                 # chance that a patch is turned grey
  jitter: 0.0                     # strength of random brightness, contrast and colour cast
  score_every: 1                  # epochs between points of the mAP curve
  clusters: 60                    # k-means' K; auto estimates it
  teacher_momentum: 0.9           # λ of the teachers' average
  dropout: 0.5                    # before the classifier
  smoothing: 0.1                  # label smoothing
  ce_soft_weight: 0.5             # of ce_soft; ce gets the rest
  triplet_soft_weight: 0.8        # of triplet_soft; triplet gets the rest
  p0: 0.1                         # share of the images kept in the first epoch
  growth: 1.5                     # curvature of the schedule p(t)
  uncertainty_scale: 20.0         # of similarities to the centres
  uncertainty_peak: 0.99          # ideal probability of the own cluster
  contrast: full                  # full, l1, l2 or l3, as in Table 4
  contrast_weight: 0.01           # the released code has 0.1
  temperature: 0.1                # of the contrast loss

cluster_contrast:                 # Cluster Contrast
  epochs: 6                       # rounds of labelling and training
  steps: 25                       # steps an epoch
  batch_size: 32                  # images a step
  images_per_label: 4             # images of one label in a batch
  bn_group: null                  # images that a BatchNorm sees together; null: all
  lr: 0.00035                     # Adam's rate
  weight_decay: 0.0005            # added to the gradient
  warmup_epochs: 0                # the rate rises from 1% over these
  decay_epochs: []                # the rate falls to a tenth after each
  anneal: 0.0                     # last share of the run, over which the rate falls to 0
  pad: 2                          # pixels added on each side before the crop
  pad_with_edge: false            # repeat the edge; otherwise black
  erase: 0.5                      # chance of random erasing
  grey_patch: 0.0                 # chance that a patch is turned grey
  jitter: 0.0                     # strength of random brightness, contrast and colour cast
  score_every: 1                  # epochs between points of the mAP curve
  k1: 12                          # neighbours that may be reciprocal
  k2: 4                           # neighbours that are averaged
  radius: 0.6                     # DBSCAN's, as a Jaccard distance
  min_points: 4                   # DBSCAN's
  temperature: 0.05               # of the contrastive loss
  momentum: 0.1                   # of the clusters' vectors
  pooling: gem                    # average or gem

mmt:                              # MMT
  epochs: 6                       # rounds of labelling and training
  steps: 25                       # steps an epoch
  batch_size: 32                  # images a step
  images_per_label: 4             # images of one label in a batch
  bn_group: 16                    # images that a BatchNorm sees together; null: all
  lr: 0.00035                     # Adam's rate
  weight_decay: 0.0005            # added to the gradient
  warmup_epochs: 0                # the rate rises from 1% over these
  decay_epochs: []                # the rate falls to a tenth after each
  anneal: 0.0                     # last share of the run, over which the rate falls to 0
  pad: 2                          # pixels added on each side before the crop
  pad_with_edge: false            # repeat the edge; otherwise black
  erase: 0.5                      # chance of random erasing
  grey_patch: 0.0                 # chance that a patch is turned grey
  jitter: 0.0                     # strength of random brightness, contrast and colour cast
  score_every: 1                  # epochs between points of the mAP curve
  clusters: 60                    # k-means' K; auto estimates it
  teacher_momentum: 0.9           # λ of the teachers' average
  dropout: 0.5                    # before the classifier
  smoothing: 0.1                  # label smoothing
  ce_soft_weight: 0.5             # of ce_soft; ce gets the rest
  triplet_soft_weight: 0.8        # of triplet_soft; triplet gets the rest

p2lr:                             # P2LR
  epochs: 6                       # rounds of labelling and training
  steps: 25                       # steps an epoch
  batch_size: 32                  # images a step
  images_per_label: 4             # images of one label in a batch
  bn_group: 16                    # images that a BatchNorm sees together; null: all
  lr: 0.00035                     # Adam's rate
  weight_decay: 0.0005            # added to the gradient
  warmup_epochs: 0                # the rate rises from 1% over these
  decay_epochs: []                # the rate falls to a tenth after each
  anneal: 0.0                     # last share of the run, over which the rate falls to 0
  pad: 2                          # pixels added on each side before the crop
  pad_with_edge: false            # repeat the edge; otherwise black
  erase: 0.5                      # chance of random erasing
  grey_patch: 0.0                 # chance that a patch is turned grey
  jitter: 0.0                     # strength of random brightness, contrast and colour cast
  score_every: 1                  # epochs between points of the mAP curve
  clusters: 60                    # k-means' K; auto estimates it
  teacher_momentum: 0.9           # λ of the teachers' average
  dropout: 0.5                    # before the classifier
  smoothing: 0.1                  # label smoothing
  ce_soft_weight: 0.5             # of ce_soft; ce gets the rest
  triplet_soft_weight: 0.8        # of triplet_soft; triplet gets the rest
  p0: 0.3                         # share of the images kept in the first epoch
  growth: 1.5                     # curvature of the schedule p(t)
  uncertainty_scale: 20.0         # of similarities to the centres
  uncertainty_peak: 0.99          # ideal probability of the own cluster

source_only:                      # Source only
  target_statistics: false        # re-estimate BatchNorm's statistics on the target

spcl:                             # SpCL
  epochs: 6                       # rounds of labelling and training
  steps: 25                       # steps an epoch
  batch_size: 32                  # images a step
  images_per_label: 4             # images of one label in a batch
  bn_group: 16                    # images that a BatchNorm sees together; null: all
  lr: 0.00035                     # Adam's rate
  weight_decay: 0.0005            # added to the gradient
  warmup_epochs: 0                # the rate rises from 1% over these
  decay_epochs: []                # the rate falls to a tenth after each
  anneal: 0.0                     # last share of the run, over which the rate falls to 0
  pad: 2                          # pixels added on each side before the crop
  pad_with_edge: false            # repeat the edge; otherwise black
  erase: 0.5                      # chance of random erasing
  grey_patch: 0.0                 # chance that a patch is turned grey
  jitter: 0.0                     # strength of random brightness, contrast and colour cast
  score_every: 1                  # epochs between points of the mAP curve
  k1: 12                          # neighbours that may be reciprocal
  k2: 4                           # neighbours that are averaged
  radius: 0.6                     # DBSCAN's, as a Jaccard distance
  min_points: 4                   # DBSCAN's
  temperature: 0.05               # of the contrastive loss
  radius_gap: 0.02                # to the tight and the loose radius
  reliable_share: 0.9             # of the first epoch's clusters that count as independent
  source_momentum: 0.2            # of the source centroids
  target_momentum: 0.2            # of the target images' vectors
  source_classes: true            # false: no source images and no source prototypes
  source_prototypes: centroids    # centroids or learnt
  target_clusters: true           # false: every target image is its own class
  unclustered: true               # false: unclustered images are neither drawn nor contrasted
  independence: true              # false: no cluster is dissolved
  compactness: true               # false: no member is dropped
  clustering: dbscan              # dbscan, agglomerative or hdbscan
