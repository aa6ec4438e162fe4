# `docker build .` makes the service. The stage "test" adds what the test suite needs.
FROM debian:bookworm-slim AS base
ENV LANG=C.UTF-8
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends \
        ca-certificates libgssapi-krb5-2 libltdl7 libodbc2 libodbcinst2 make python3 python3-venv tini \
    && rm -rf /var/lib/apt/lists/*

FROM base AS test
WORKDIR /src
COPY . .
RUN make test-packages install
CMD ["make", "test"]

FROM base AS build
WORKDIR /src
COPY . .
RUN make .tools/uv/bin/uv \
    && .tools/uv/bin/uv venv /opt/rowferry \
    && .tools/uv/bin/uv pip install --python /opt/rowferry/bin/python --compile-bytecode \
        --constraint requirements.lock ".[youtube,cluster]"

FROM base AS service
COPY --from=build /opt/rowferry /opt/rowferry
RUN useradd --system --create-home --home-dir /var/lib/rowferry rowferry
USER rowferry
WORKDIR /var/lib/rowferry
ENV PATH=/opt/rowferry/bin:$PATH ROWFERRY_HOME=/var/lib/rowferry
# Mount a volume on ROWFERRY_HOME. Railway refuses an image that declares one.
EXPOSE 3000
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import os, urllib.request as web; web.urlopen(f'http://127.0.0.1:{os.getenv(\"PORT\") or 3000}/healthz')"]
ENTRYPOINT ["tini", "--", "rowferry"]
CMD ["up", "--host", "0.0.0.0"]
