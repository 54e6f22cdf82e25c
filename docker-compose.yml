# A fleet on one host. Copy deploy/compose/example.env to .env, fill it in, and run:
#   docker compose up --build --detach --scale worker=3
name: kubetend

x-kubetend: &kubetend
  build: .
  restart: unless-stopped
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis: {condition: service_healthy}

x-environment: &environment
  KUBETEND_REDIS_URL: redis://redis:6379/0
  KUBETEND_REDIS_PASSWORD: ${REDIS_PASSWORD:?set REDIS_PASSWORD in .env}
  KUBETEND_CONFIG: /etc/kubetend/kubetend.yaml

x-settings: &settings
  type: bind
  source: ${SETTINGS_FILE:-./deploy/compose/kubetend.yaml}
  target: /etc/kubetend/kubetend.yaml
  read_only: true
  bind: {create_host_path: false}

x-member: &member
  <<: *kubetend
  user: ${RUN_AS:-65532:65532} # must be able to read the kubeconfig
  environment:
    <<: *environment
    KUBECONFIG: /etc/kubetend/kubeconfig
  volumes:
    - *settings
    - type: bind
      source: ${KUBECONFIG_FILE:?set KUBECONFIG_FILE in .env}
      target: /etc/kubetend/kubeconfig
      read_only: true
      bind: {create_host_path: false}

services:
  redis:
    image: redis:8-alpine
    restart: unless-stopped
    user: redis
    command:
      - sh
      - -c
      - >-
        exec redis-server --bind 0.0.0.0 --port 6379 --dir /data --appendonly yes --save ""
        --maxmemory-policy noeviction --requirepass "$$REDISCLI_AUTH"
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set REDIS_PASSWORD in .env}
    volumes: ["redis:/data"]
    healthcheck:
      test: [CMD-SHELL, "redis-cli -p 6379 ping | grep -q PONG"]
      interval: 5s

  leader:
    <<: *member
    command: [leader, --port, "9801"]
    healthcheck:
      test: [CMD, python, -Im, workers.probe, "9801", /readyz]
      interval: 10s
      start_period: 30s

  worker:
    <<: *member
    command: [worker, --port, "9802"]
    stop_grace_period: 630s # longer than any task's time limit
    healthcheck:
      test: [CMD, python, -Im, workers.probe, "9802", /readyz]
      interval: 10s
      start_period: 30s

  flower:
    <<: *kubetend
    command: [flower, --address, 0.0.0.0, --port, "5555"]
    environment:
      <<: *environment
      KUBETEND_FLOWER__BASIC_AUTH: admin:${FLOWER_PASSWORD:?set FLOWER_PASSWORD in .env}
    volumes: [*settings]
    ports: ["127.0.0.1:5555:5555"]
    healthcheck:
      test: [CMD, python, -Im, workers.probe, "5555", /healthcheck]
      interval: 10s
      start_period: 30s

volumes:
  redis:
