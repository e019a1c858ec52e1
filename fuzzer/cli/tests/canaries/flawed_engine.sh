# Runs the node that is its arguments, until the file FLAW_FILE tells it to crash or to hang.
(
    while sleep 0.2; do
        case $(cat "$FLAW_FILE") in
        engine-crashes) kill -s ABRT $$; exit ;;
        engine-hangs) kill -s STOP $$; exit ;;
        esac
    done
) &
exec "$@"
