name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  stand-in:
    runs-on: ubuntu-latest
    container: { image: "debian:bookworm", options: --init --shm-size 1g }
    timeout-minutes: 30
    steps:
      # Without git, the checkout is an archive with no history.
      - run: apt-get update -qq && apt-get install -qq --yes ca-certificates git
      - uses: actions/checkout@v6
        # The upgrade test runs the last release from the history.
        with: { persist-credentials: false, fetch-depth: 0 }
      - run: git config --global safe.directory "$PWD" && bash .ci/run

  sql-server:
    runs-on: ubuntu-latest
    container: { image: "debian:bookworm", options: --init --shm-size 1g }
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        # 2017's image crashes at its start on the kernels of GitHub's current runners.
        version: [2019, 2022, 2025]
    services:
      sqlserver:
        image: mcr.microsoft.com/mssql/server:${{ matrix.version }}-latest
        env:
          ACCEPT_EULA: "Y"
          MSSQL_SA_PASSWORD: Run-${{ github.run_id }}
        options: >-
          --health-cmd "/opt/mssql-tools*/bin/sqlcmd -C -U sa -P Run-${{ github.run_id }} -Q 'SELECT 1'"
          --health-interval 5s --health-retries 30
    env:
      ROWFERRY_TEST_SOURCE_URL: mssql://sa:Run-${{ github.run_id }}@sqlserver:1433/master?TrustServerCertificate=yes
    steps:
      # Without git, the checkout is an archive with no history.
      - run: apt-get update -qq && apt-get install -qq --yes ca-certificates curl git
      - uses: actions/checkout@v6
        # The upgrade test runs the last release from the history.
        with: { persist-credentials: false, fetch-depth: 0 }
      - name: Download Chinook and Northwind
        run: |
          chinook=https://raw.githubusercontent.com/lerocha/chinook-database/7f67772/ChinookDatabase/DataSources
          northwind=https://raw.githubusercontent.com/microsoft/sql-server-samples/481085d/samples/databases/northwind-pubs
          curl -fsS --create-dirs --output-dir ../shared/chinook -O "$chinook/Chinook_{SqlServer,PostgreSql}.sql"
          curl -fsS --create-dirs --output-dir ../shared/northwind -O "$northwind/instnwnd.sql"
      - run: git config --global safe.directory "$PWD" && bash .ci/run

  queue-on-windows:
    runs-on: windows-latest
    timeout-minutes: 15
    strategy:
      matrix:
        python: ["3.10", "3.13"]
    steps:
      - uses: actions/checkout@v6
        with: { persist-credentials: false }
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install pytest pytest-timeout hypothesis psutil
      - run: python -m pytest tests/queue_db
