# UNTESTED: no image has been built from this file.
#
#   docker build -f packaging/Dockerfile -t xmitq .
#   docker run -v ./london:/etc/xmitq:ro -v london:/var/lib/xmitq -p 1414:1414 xmitq
#
# The configuration must set data_dir = "/var/lib/xmitq", and user 1414 must be able to read the
# agent's private key. Mount a second volume and set XMITQ_STATE_DIR to its path, so that the agent
# can detect that the data volume is missing.

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --profile dist --locked

# Exits are shared libraries, so the image needs a C library to load them with.
FROM debian:bookworm-slim
RUN useradd --uid 1414 --user-group xmitq && install -d -o xmitq -g xmitq -m 711 /var/lib/xmitq
COPY --from=build /source/target/dist/xmitq /usr/bin/xmitq
USER xmitq
ENV XMITQ_CONFIG=/etc/xmitq/xmitq.toml XMITQ_LOG_FORMAT=json
VOLUME /var/lib/xmitq
EXPOSE 1414
# The agent may take 10 seconds to shut down, so give `docker stop` a longer timeout.
HEALTHCHECK CMD ["xmitq", "status"]
ENTRYPOINT ["xmitq"]
CMD ["run"]
