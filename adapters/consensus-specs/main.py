"""The executable specification as the beacon lane's sealer and oracle.

`transition` answers the requests `seal` and `run`, and `live.session` answers the rest.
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
            case "seal":
                answer = chains.seal(**request)
            case "run":
                answer = chains.run(**request)
            case "start":
                session = Session(**request)
                answer = session.genesis()
            case method:
                answer = getattr(session, method)(**request)
        wire.send({"answer": answer})


if __name__ == "__main__":
    main()
