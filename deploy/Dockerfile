# From the root of the repository: docker build -f deploy/Dockerfile -t doomstop:VERSION .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -pgo deploy/doomstop.pgo -ldflags=-s -o /doomstop ./cmd/doomstop && mkdir /data

FROM gcr.io/distroless/static-debian12:nonroot
COPY --from=build /doomstop /doomstop
COPY LICENSE processor/policy/prices/data/genai-prices.LICENSE /licenses/
COPY --from=build --chown=65532:65532 /data /data
USER 65532:65532
ENV DOOMSTOP_DATA_DIR=/data
EXPOSE 8787 8788
ENTRYPOINT ["/doomstop"]
CMD ["run"]
