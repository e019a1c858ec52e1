"""The executable specification as the beacon lane's sealer and oracle.

`transition.chains` answers the requests about sealed chains, and `live.session` answers the rest.
"""

import wire
from live.session import Session
from transition import chains


def main() -> None:
    session = None
    answer: object
    while True:
        request = wire.receive()
        match request.pop("method"):
            case "seal" | "run" | "files" | "fields" as method:
                answer = getattr(chains, method)(**request)
            case "start":
                session = Session(**request)
                answer = session.genesis()
            case method:
                answer = getattr(session, method)(**request)
        wire.send({"answer": answer})


if __name__ == "__main__":
    main()
