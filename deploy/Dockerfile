# From the root of a clone: docker build -f deploy/Dockerfile -t REGISTRY/tiffin .
ARG GO_IMAGE=golang:1.26

FROM $GO_IMAGE AS build
WORKDIR /src
COPY . .
RUN make build && mkdir -p /out/state /out/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/bin/tiffin /tiffin
COPY --from=build --chown=65532:65532 /out/ /
USER 65532:65532
ENV TIFFIN_HOME=/state
EXPOSE 8080
ENTRYPOINT ["/tiffin"]
CMD ["serve", "--listen", "0.0.0.0:8080"]
