from tiffin import Client, Healthcheck, Image, Sandbox

DOCKERFILE = """
FROM host
WORKDIR /app
ENTRYPOINT ["/start", "-v"]
CMD ["serve"]
HEALTHCHECK --interval=2s --retries=4 CMD test -e /ready
"""


def test_a_sandbox_tells_the_settings_of_its_image() -> None:
    client = Client()
    built = client.build({"Dockerfile": DOCKERFILE})
    with Sandbox.create(image=built.id, workdir="/tmp") as sb:
        client.remove_snapshot(built.id)
        check = Healthcheck(["CMD-SHELL", "test -e /ready"], interval=2, timeout=0, start_period=0, retries=4)
        assert sb.image() == Image(entrypoint=["/start", "-v"], cmd=["serve"], workdir="/app", healthcheck=check)


def test_an_image_may_have_no_settings(sb: Sandbox) -> None:
    assert sb.image() == Image(entrypoint=[], cmd=[], workdir="", healthcheck=None)
