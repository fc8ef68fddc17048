# The whole stack in containers, published on loopback only. Secrets come from infra/.env, and have no defaults.
name: strop

x-strop: &strop
  build: { context: .., dockerfile: infra/Dockerfile }
  restart: unless-stopped
  init: true
  volumes: [home:/data, cache:/home/strop/.cache]
  depends_on:
    postgres: { condition: service_healthy }
    prefect: { condition: service_healthy }
  environment: &environment
    STROP_DATABASE_URL: postgresql://strop@postgres/strop
    PGPASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
    PREFECT_API_URL: http://prefect:4200/api
    PREFECT_API_AUTH_STRING: strop:${UI_PASSWORD:?set it in infra/.env}
    STROP_STACK__PASSWORD: ${UI_PASSWORD:?set it in infra/.env}
    STROP_STACK__MLFLOW_URL: http://127.0.0.1:5000
    STROP_SERVE__TOKEN: ${API_TOKEN:?set it in infra/.env}
    STROP_CHAT__BACKEND: ${CHAT_BACKEND:-}
    STROP_CHAT__URL: ${CHAT_URL:-}
    STROP_CHAT__MODEL: ${CHAT_MODEL:-}

services:
  postgres:
    image: pgvector/pgvector:pg18
    restart: unless-stopped
    shm_size: 512m
    environment:
      POSTGRES_USER: strop
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in infra/.env}
    volumes: [postgres:/var/lib/postgresql]
    healthcheck:
      test: pg_isready --host 127.0.0.1 --username strop
      interval: 5s
      retries: 24

  prefect:
    <<: *strop
    command: prefect server start --host 0.0.0.0 --port 4200
    depends_on: {}
    environment:
      PREFECT_SERVER_API_AUTH_STRING: strop:${UI_PASSWORD:?set it in infra/.env}
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:4200
      PREFECT_SERVER_ANALYTICS_ENABLED: "false"
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_STATIC_DIRECTORY: /tmp/prefect-ui
    volumes: [prefect:/home/strop/.prefect]
    ports: ["127.0.0.1:4200:4200"]
    healthcheck:
      test: python -c "import urllib.request as r; r.urlopen('http://127.0.0.1:4200/api/health')"
      interval: 5s
      retries: 36

  mlflow:
    <<: *strop
    command: uvicorn --factory strop_flows.stack.mlflow_server:create_app --host 0.0.0.0 --port 5000
    env_file: ../mlflow/server.env
    ports: ["127.0.0.1:5000:5000"]

  worker:
    <<: *strop
    command: python -m strop_flows.stack.worker

  endpoint:
    <<: *strop
    command: strop serve
    environment:
      <<: *environment
      STROP_SERVE__HOST: 0.0.0.0
    ports: ["127.0.0.1:7876:7876"]

  ollama:
    image: ollama/ollama
    profiles: [ollama]
    restart: unless-stopped
    environment: { OLLAMA_NO_CLOUD: "1" }
    volumes: [ollama:/root/.ollama]

volumes:
  postgres:
  prefect:
  home:
  cache:
  ollama:
