#!/bin/sh
# pi-acp passes no arguments on to Pi, but it runs whichever program PI_ACP_PI_COMMAND names.
export PI_ACP_PI_COMMAND="${CRAZE_PI_COMMAND:-pi}"
exec "$PI_ACP_PI_COMMAND" "$CRAZE_PI_FLAG" "$@"
