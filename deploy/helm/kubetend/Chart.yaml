apiVersion: v2
name: kubetend
description: Celery workers that tend volumes, Gateway statuses, tenant Ingresses, etcd and Service routing
type: application
version: 0.2.0
appVersion: "0.2.0"
