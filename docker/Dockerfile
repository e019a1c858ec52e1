# From the top of the checkout: docker build -f docker/Dockerfile -t dissent .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN mkdir /opt/dissent && tar -xzf "$(scripts/package)" -C /opt/dissent --strip-components 1

# Go is there to build Geth, and a checkout of it.
FROM golang:1.25-bookworm
COPY --from=build /opt/dissent /opt/dissent
RUN useradd --create-home dissent && install -d -o dissent /clients /work
USER dissent
ENV PATH="/opt/dissent:$PATH" DISSENT_HOME=/clients GOPATH=/clients/go GOCACHE=/clients/go-build
RUN dissent clients install geth
WORKDIR /work
ENTRYPOINT ["dissent"]
CMD ["fuzz"]
