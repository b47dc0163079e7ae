# The gateway in a container. From the repository's root:
#
#   docker build -f examples/Dockerfile -t keyfold .
#   docker run -d --name keyfold --init -p 127.0.0.1:8787:8787 -v keyfold:/var/lib/keyfold \
#     -v "$PWD/keyfold.toml:/var/lib/keyfold/home/keyfold.toml:ro" \
#     --security-opt seccomp=unconfined --security-opt systempaths=unconfined \
#     --cap-drop ALL --security-opt no-new-privileges --read-only keyfold
#   docker exec keyfold keyfold token create --role admin
#
# keyfold.toml must have [gateway.tls], or behind_proxy = true under [gateway].
#
# The sandbox needs only two of these options. If one is missing, a command is refused.
#   seccomp=unconfined       Docker's filter forbids user namespaces. Commands get keyfold's filter.
#   systempaths=unconfined   The kernel mounts no new /proc while parts of the old one are masked.
# On a host with AppArmor, Docker's profile forbids mounts: add --security-opt apparmor=unconfined.

ARG BUILD_IMAGE=rust:1.95-bookworm
ARG BASE_IMAGE=debian:bookworm-slim

FROM ${BUILD_IMAGE} AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release

FROM ${BASE_IMAGE}
# Commands see this image's programs. Add what yours need.
RUN apt-get update \
    && apt-get install -y --no-install-recommends bash ca-certificates git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /var/lib/keyfold keyfold \
    && install -d -m 700 -o keyfold -g keyfold /var/lib/keyfold /var/lib/keyfold/home /var/lib/keyfold/key
COPY --from=build /src/target/release/keyfold /usr/local/bin/keyfold
USER 10001:10001
# Workspaces lie beside the home, in ~/.local/state/keyfold/work.
ENV KEYFOLD_HOME=/var/lib/keyfold/home
VOLUME /var/lib/keyfold
EXPOSE 8787
ENTRYPOINT ["keyfold"]
CMD ["serve", "--listen", "0.0.0.0:8787"]
