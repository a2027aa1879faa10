# The image of a pool's jobs. Build it in craze's own checkout: podman build -t craze .
# It has the native agent. For another agent or your project's tools, build an image on this one.
FROM docker.io/library/python:3.13-slim

RUN apt-get update \
    && apt-get install --yes --no-install-recommends bubblewrap ca-certificates git ripgrep tini \
    && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /src/
COPY actors /src/actors
COPY craze /src/craze
COPY protocol /src/protocol
RUN pip install --no-cache-dir /src && rm -rf /src && useradd --create-home --uid 1000 craze

USER 1000
ENV HOME=/home/craze
WORKDIR /home/craze
# Hosts detach from whatever starts them, so process 1 has to reap them.
ENTRYPOINT ["tini", "--"]
CMD ["craze", "job"]
