FROM apache/airflow:3.3.2-python3.12

USER root
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libltdl7 libkrb5-3 libgssapi-krb5-2 \
    && rm -rf /var/lib/apt/lists/*

USER airflow
RUN mkdir --mode 775 /opt/airflow/state
COPY --chown=airflow:root . /tmp/source
RUN pip install --no-cache-dir "apache-airflow==${AIRFLOW_VERSION}" /tmp/source
COPY stack/prepare.py /opt/airflow/stack/prepare.py
