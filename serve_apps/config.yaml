# The service's API and pages. Deploy it first, and then start the driver:
#
#   serve deploy serve_apps/config.yaml
#   ray job submit --no-wait --working-dir . -- python jobs/driver.py --service --config examples/production-settings.yaml
#
# `serve deploy` deletes every application from an earlier config that this one lacks. If you have any, add them here.

proxy_location: HeadOnly
http_options:
  # Load actors come in from other nodes, and an SSH tunnel from loopback. It speaks plain HTTP, and
  # every route takes a key; the firewall has to keep the public network out.
  host: 0.0.0.0
  port: 8000

applications:
  - name: tiltyard # The driver knows it by this name.
    route_prefix: /
    # What serve_apps/api.py loads, from the installed package: `serve deploy` uploads no files.
    import_path: tiltyard.web.service.deployment:app
