# After ./dev package: docker build -t stepscope:0.1.0 -f packaging/kubernetes/Dockerfile out
FROM debian:12-slim
COPY stepscope_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/stepscope_*.deb \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/*
ENTRYPOINT ["stepscoped"]
