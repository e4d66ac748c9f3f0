# Nightjar beside the database and broker that the file `env` names. Put it and nightjar.toml in this folder,
# writing it like ../env.example. Then run: docker compose --env-file env up
x-nightjar: &nightjar
  build: {context: ../.., dockerfile: deploy/docker/Dockerfile}
  env_file: env
  volumes: ["./nightjar.toml:/etc/nightjar/nightjar.toml:ro"]
  read_only: true

x-service: &service
  <<: *nightjar
  restart: unless-stopped
  stop_grace_period: 40s
  depends_on: {migrate: {condition: service_completed_successfully}}

services:
  migrate: {<<: *nightjar, command: [nightjar, migrate]}
  clock: {<<: *service, command: [clock, --watch]}
  worker: {<<: *service, command: [delivery-worker], deploy: {replicas: 2}}
  dashboard:
    <<: *service
    command: [nightjar, serve, --listen, ":8080"]
    ports: ["127.0.0.1:8080:8080"]
    environment:
      NIGHTJAR_API_TOKEN: ${NIGHTJAR_API_TOKEN:?set it in the file env, and pass --env-file env}
