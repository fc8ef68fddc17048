# One image for every part of strop. Build it from the root: docker build -f infra/Dockerfile .
FROM python:3.11-slim

# git carries evolved texts to a branch, and bubblewrap is the sandbox for behaviour cases.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 strop \
    && install -d -o strop -m 700 /data /home/strop/.cache /home/strop/.prefect

RUN --mount=type=bind,target=/source \
    pip install --no-cache-dir --constraint /source/infra/constraints.txt /source

USER strop
ENV STROP_HOME=/data
WORKDIR /data
CMD ["strop", "--help"]
