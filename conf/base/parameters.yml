# Parameters set here, in conf/local/parameters.yml or with --params replace the defaults.
# docs/parameters.md lists them all.
data: sample:digits
out: data
holdout: 0.0
seed: 0
sources: [default]
device: auto
