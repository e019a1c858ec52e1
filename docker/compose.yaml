# docker compose -f docker/compose.yaml up
services:
  dissent:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    command: ["fuzz", "--time", "1h"]
    # Its nodes are its own children, on loopback.
    network_mode: none
    init: true
    # Time to confirm what it has seen, and to print its summary.
    stop_grace_period: 2m
    volumes:
      - results:/work

volumes:
  results:
