# For ~/.cloudflared/config.yml. Only the webhooks are passed on.

tunnel: TUNNEL-ID
credentials-file: /home/me/.cloudflared/TUNNEL-ID.json

ingress:
  - hostname: hooks.example.com
    path: ^/hooks/
    service: http://127.0.0.1:18789
  - service: http_status:404
