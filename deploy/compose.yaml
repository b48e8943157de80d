# A router, PostgreSQL and a worker for this machine's GPUs. docs/fleet.md says how to make the three secrets.
name: fusewright

services:
  database:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: fusewright
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?set it in deploy/.env}
    volumes: [database:/var/lib/postgresql/data]
    networks: [store]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, fusewright]
      interval: 2s
      retries: 30

  router:
    build: {context: .., dockerfile: deploy/Dockerfile, target: router}
    restart: unless-stopped
    command: [serve, --no-worker, --plain-http, --allow-host, router]
    environment:
      FUSEWRIGHT_DATABASE: postgresql://fusewright@database/fusewright
      PGPASSWORD: ${DATABASE_PASSWORD:?set it in deploy/.env}
      FUSEWRIGHT_ADMIN_TOKEN: ${ADMIN_TOKEN:?set it in deploy/.env}
      FUSEWRIGHT_WORKER_TOKEN: ${WORKER_TOKEN:?set it in deploy/.env}
    # On loopback only, since it has no TLS.
    ports: ["127.0.0.1:8470:8470"]
    volumes: [files:/data]
    networks: [store, default]
    depends_on:
      database: {condition: service_healthy}

  # No `init: true` here: a job could read the token in that process's environment.
  worker:
    build: {context: .., dockerfile: deploy/Dockerfile, target: worker}
    restart: unless-stopped
    command: [worker, --router, "http://router:8470"]
    hostname: worker
    environment:
      FUSEWRIGHT_TOKEN: ${WORKER_TOKEN:?set it in deploy/.env}
    volumes: [worker:/data]
    shm_size: 2gb
    stop_grace_period: 30m
    depends_on: [router]
    deploy:
      resources:
        reservations:
          devices:
            - {driver: nvidia, count: all, capabilities: [gpu]}

networks:
  store: {internal: true}

volumes:
  database:
  files:
  worker:
