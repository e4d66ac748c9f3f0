# From the repository's root: docker build -f deploy/docker/Dockerfile -t nightjar:1 .
FROM golang:1.26 AS build
WORKDIR /src
COPY . .
RUN CGO_ENABLED=0 make build

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/ /usr/bin/
ENV NIGHTJAR_CONFIG=/etc/nightjar/nightjar.toml
USER 65534:65534
CMD ["nightjar", "--help"]
