# Pulsar, MarkLogic and ml-pulsar on one machine, to try them out. docs/install.md has the steps.
name: ml-pulsar

services:
  pulsar:
    image: apachepulsar/pulsar:4.2.4
    command:
      - sh
      - -c
      - >-
        bin/apply-config-from-env.py conf/standalone.conf &&
        exec bin/pulsar standalone --no-functions-worker --no-stream-storage
    environment:
      PULSAR_MEM: -Xmx1g -XX:MaxDirectMemorySize=1g
      PULSAR_PREFIX_advertisedAddress: pulsar
      PULSAR_PREFIX_transactionCoordinatorEnabled: "true"
    volumes:
      - pulsar:/pulsar/data

  marklogic:
    image: progressofficial/marklogic-db:latest-11
    hostname: marklogic
    environment:
      MARKLOGIC_INIT: "true"
      MARKLOGIC_ADMIN_USERNAME: admin
      MARKLOGIC_ADMIN_PASSWORD: ${MARKLOGIC_PASSWORD:?choose a password for MarkLogic}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - marklogic:/var/opt/MarkLogic

  # It waits for the other two by itself.
  ml-pulsar:
    build: ..
    hostname: ml-pulsar
    environment:
      ML_PULSAR_SERVICE_URL: pulsar://pulsar:6650
      ML_PULSAR_WEB_SERVICE_URL: http://pulsar:8080
      ML_PULSAR_LISTEN: 0.0.0.0:6750
      ML_PULSAR_ADMIN_TOKEN: ${ML_PULSAR_ADMIN_TOKEN:?choose a token for the admin API}
      ML_PULSAR_ALLOWED_ENV: MARKLOGIC_PASSWORD
      MARKLOGIC_PASSWORD: ${MARKLOGIC_PASSWORD}
    ports:
      - 127.0.0.1:6750:6750
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    stop_grace_period: 45s

volumes:
  pulsar:
  marklogic:
