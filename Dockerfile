ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
# Every package is checked against its hash here, so the next step needs no index.
COPY requirements.lock ./
RUN python -m pip download --no-deps --require-hashes -r requirements.lock -d /wheels
COPY . .
RUN python -m venv --without-pip /opt/kubetend \
 && python -m pip --python /opt/kubetend/bin/python install --no-index --find-links /wheels .

FROM ${BASE}
# The pods that move volumes run this image, and copy with rsync.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends rsync \
 && rm -r /var/lib/apt/lists/*
RUN groupadd --gid 65532 kubetend \
 && useradd --uid 65532 --gid 65532 --no-create-home --home-dir /tmp kubetend
COPY --from=build /opt/kubetend /opt/kubetend
ENV PATH=/opt/kubetend/bin:$PATH PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["kubetend"]
CMD ["--help"]
