# Copy env.example to .env and fill it in, then: docker compose up --detach
name: rodent-pheno

x-part: &part
  image: rodent-pheno
  platform: linux/amd64
  pull_policy: never
  init: true
  restart: unless-stopped
  stop_grace_period: 40s
  cap_drop: [ALL]
  volumes:
    - ${STUDIES_FOLDER:?Name the folder that holds the studies}:/studies
    - service:/service
    - cache:/cache

x-environment: &environment
  PREFECT_API_AUTH_STRING: admin:${PREFECT_PASSWORD:?Choose a password for Prefect}
  RODENT_PHENO_URL: ${WEB_URL:-}
  RODENT_PHENO_PREFECT_URL: ${PREFECT_URL:-http://127.0.0.1:4200}
  TZ: ${TZ:-UTC}

x-checks: &checks
  interval: 15s
  timeout: 10s
  start_period: 3m

services:
  postgres:
    image: postgres:15
    restart: unless-stopped
    environment:
      POSTGRES_USER: prefect
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Choose a password for PostgreSQL}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      <<: *checks
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, prefect]

  prefect:
    <<: *part
    # The runner and the pages use the image that is built here.
    build:
      context: ..
      dockerfile: docker/Dockerfile
    pull_policy: build
    command: serve ${STUDIES:?Name the studies to serve} --only prefect --host 0.0.0.0
    environment:
      <<: *environment
      RODENT_PHENO_DATABASE: postgresql+asyncpg://prefect:${POSTGRES_PASSWORD}@postgres/prefect
    ports: ["127.0.0.1:4200:4200"]
    depends_on:
      postgres: { condition: service_healthy }
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:4200/api/ready')"]

  runner:
    <<: *part
    command: serve ${STUDIES} --only runner --prefect-api http://prefect:4200/api
    environment: *environment
    depends_on:
      prefect: { condition: service_healthy }
    healthcheck:
      <<: *checks
      test: [CMD-SHELL, "find /service/runner.heartbeat -mmin -2 | grep -q ."]

  web:
    <<: *part
    command: serve ${STUDIES} --only web --host 0.0.0.0 --prefect-api http://prefect:4200/api
    environment: *environment
    ports: ["127.0.0.1:8000:8000"]
    depends_on:
      prefect: { condition: service_started }
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health')"]

volumes:
  postgres:
  service:
  cache:
