# Any base with Python 3.11 or later, its venv module, and glibc
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY pyproject.toml README.md ./
COPY client client
COPY server server
COPY training training
# Behind a proxy with its own authority, add: --secret id=ca,src=FILE
RUN --mount=type=secret,id=ca \
    if [ -s /run/secrets/ca ]; then export PIP_CERT=/run/secrets/ca; fi \
    && python3 -m venv /opt/neuroserve \
    && /opt/neuroserve/bin/pip install --quiet . \
    && /opt/neuroserve/bin/pip uninstall --quiet --yes pip \
    && rm /opt/neuroserve/bin/neuroserve-train

FROM ${BASE}
COPY --from=build /opt/neuroserve /opt/neuroserve
ENV PATH=/opt/neuroserve/bin:$PATH \
    NEUROSERVE_HOST=0.0.0.0 \
    ORT_DISABLE_TELEMETRY=1 \
    PYTHONDONTWRITEBYTECODE=1
USER 65532:65532
EXPOSE 50051 9090
ENTRYPOINT ["neuroserve-server"]
