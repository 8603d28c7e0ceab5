"""A task that needs more memory than its first pod gets, and says nothing of memory itself."""

import os
import sys
from datetime import timedelta

from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG

with DAG("hungry") as dag:
    KubernetesPodOperator(
        task_id="load",
        namespace="airflow",
        image="busybox:1.35",
        cmds=["sh", "-c", "sleep 1; dd if=/dev/zero of=/dev/null bs=100M count=1"],
        in_cluster=False,
        config_file=os.environ["HODEI_TEST_KUBECONFIG"],
        retries=1,
        retry_delay=timedelta(seconds=1),
    )

if __name__ == "__main__":
    sys.exit(0 if dag.test().state == "success" else 1)
