# From the repository's root: docker build -f deploy/Dockerfile -t eloledger .
FROM python:3.14-slim AS build
COPY . /source
RUN python -m venv /opt/eloledger && /opt/eloledger/bin/pip install --no-cache-dir /source

FROM python:3.14-slim
COPY --from=build /opt/eloledger /opt/eloledger
# The links are for KubeRay, whose login shell resets the PATH.
RUN ln -s /opt/eloledger/bin/eloledger /opt/eloledger/bin/ray /usr/local/bin/ \
 && useradd --uid 1000 --create-home eloledger \
 && install -d -o eloledger -m 700 /data
USER 1000
WORKDIR /home/eloledger

# These keep a `ray start` that is not ours, such as KubeRay's, from reporting or asking a metadata address.
ENV HOME=/home/eloledger RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9
RUN echo '{}' > ray_bootstrap_config.yaml

# Compiles the kernels. A machine with another kind of CPU compiles them again on first use.
RUN eloledger simulate /tmp/warm --runtime local --attempts 5000 && eloledger replay /tmp/warm && rm -r /tmp/warm

VOLUME /data
EXPOSE 8000
ENTRYPOINT ["eloledger"]
CMD ["serve", "/data/ledger", "--host", "0.0.0.0"]
