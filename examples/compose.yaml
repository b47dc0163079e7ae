# Two gateways on one PostgreSQL. From the repository's root:
#
#   export POSTGRES_PASSWORD=$(openssl rand -hex 24)     # keep it: each later command needs it
#   docker compose -p keyfold -f examples/compose.yaml up -d --build
#   docker compose -p keyfold -f examples/compose.yaml exec one keyfold token create --role admin
#   curl localhost:8787/healthz localhost:8788/healthz
#
# The first gateway to start makes the master key, in the volume `key`. Back that up. The gateways
# speak plain HTTP, so put a proxy with TLS in front before you publish their ports any wider.
# The Dockerfile explains the security options.

x-gateway: &gateway
  image: keyfold
  init: true
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: [seccomp=unconfined, systempaths=unconfined, no-new-privileges]
  networks: [default, database]
  depends_on:
    database: {condition: service_healthy}
  environment:
    # This network is the three containers' own. Across machines, leave sslmode out.
    KEYFOLD_DATABASE_URL: postgres://keyfold@database/keyfold?sslmode=disable
    PGPASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    KEYFOLD_MASTER_KEY_FILE: /var/lib/keyfold/key/master.key

x-shared:
  - &key key:/var/lib/keyfold/key
  - &settings ./keyfold.toml:/var/lib/keyfold/home/keyfold.toml:ro

services:
  one:
    <<: *gateway
    build: {context: .., dockerfile: examples/Dockerfile}
    ports: ["127.0.0.1:8787:8787"]
    volumes: ["one:/var/lib/keyfold", *key, *settings]
  two:
    <<: *gateway
    depends_on: [one]
    ports: ["127.0.0.1:8788:8787"]
    volumes: ["two:/var/lib/keyfold", *key, *settings]
  database:
    image: postgres:15
    restart: unless-stopped
    networks: [database]
    environment:
      POSTGRES_USER: keyfold
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set POSTGRES_PASSWORD}
    volumes: ["database:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, localhost, -U, keyfold]
      interval: 2s
      retries: 30

networks:
  database: {internal: true}

volumes: {one: {}, two: {}, key: {}, database: {}}
