# A worker image for Dataflow or Flink. Its Python, Beam and codecs must be the launcher's: see docs/clusters.md.
ARG PYTHON=3.11
ARG BEAM=2.78.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM}

ARG EXTRAS=gcp
COPY pyproject.toml constraints.txt README.md LICENSE /tmp/shardwright/
COPY shardwright /tmp/shardwright/shardwright
RUN pip install --no-cache-dir --constraint /tmp/shardwright/constraints.txt "/tmp/shardwright[${EXTRAS}]" \
    && rm -rf /tmp/shardwright
