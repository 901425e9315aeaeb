# The gateway. It holds no skill: those come from the registry.
FROM python:3.13-slim AS build
WORKDIR /source
COPY . .
# The libraries that your handlers import, as in --build-arg LIBRARIES="phonenumbers==9.0.1".
ARG LIBRARIES=""
RUN python -m venv /opt/skillc \
    && /opt/skillc/bin/pip install --no-cache-dir '.[gateway,postgres,mcp,oauth,otel]' $LIBRARIES

FROM python:3.13-slim
# The base image has no bytecode for the standard library, and the sandbox cannot write any.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libseccomp2 tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && python -m compileall -q -x 'test|idlelib' /usr/local/lib/python3.13
COPY --from=build /opt/skillc /opt/skillc
ENV PATH="/opt/skillc/bin:$PATH"
USER 10001:10001
WORKDIR /tmp
EXPOSE 8080
HEALTHCHECK --start-period=60s \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 8080); c.request('GET', '/healthz'); assert c.getresponse().status == 200"]
ENTRYPOINT ["skillc"]
CMD ["gateway", "--host", "0.0.0.0", "--port", "8080"]
