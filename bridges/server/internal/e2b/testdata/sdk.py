"""Drives E2B's Python SDK and its code interpreter, synchronous and asynchronous."""

import asyncio
import base64
import os
import pathlib
import tempfile
import time
import unittest
import urllib.request

import e2b
import e2b_code_interpreter as interpreter

ECHO_SERVER = """
from http.server import BaseHTTPRequestHandler, HTTPServer
class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.headers['Host']} {self.path}".encode())
server = HTTPServer(("127.0.0.1", 8000), Echo)
print("ready", flush=True)
server.serve_forever()
"""


class Sync(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.owner = {"suite": "python & ü=%"}
        cls.box = interpreter.Sandbox.create(metadata=cls.owner, envs={"LEVEL": "sandbox"}, timeout=1200)
        cls.addClassCleanup(cls.box.kill)

    def test_commands(self):
        run = self.box.commands.run
        self.assertEqual(run("echo $(whoami) $PWD $LEVEL").stdout, "user /home/user sandbox\n")
        with self.assertRaises(e2b.CommandExitException) as failed:
            run("echo err >&2; exit 3", user="root")
        self.assertEqual((failed.exception.exit_code, failed.exception.stderr), (3, "err\n"))
        self.assertRaises(e2b.TimeoutException, run, "sleep 600", timeout=0.5)

        head = run("head -n1", background=True, stdin=True)
        self.assertIn(head.pid, [p.pid for p in self.box.commands.list()])
        self.box.commands.send_stdin(head.pid, "typed\n")
        self.assertEqual(head.wait().stdout, "typed\n")
        self.assertFalse(head.kill())

    def test_terminal(self):
        screen = bytearray()
        shell = self.box.pty.create(e2b.PtySize(rows=33, cols=101))
        self.box.pty.send_stdin(shell.pid, b"stty size; exit\n")
        shell.wait(on_pty=screen.extend)
        self.assertIn(b"33 101", screen)

    def test_files(self):
        files = self.box.files
        files.write_files([{"path": "a/é.txt", "data": "text"}, {"path": "a/bytes", "data": b"\0\xff"}])
        self.assertEqual(files.read("a/bytes", format="bytes"), b"\0\xff")
        listed = [(entry.name, entry.size, entry.owner) for entry in files.list("a")]
        self.assertEqual(listed, [("bytes", 2, "user"), ("é.txt", 4, "user")])
        self.assertRaises(e2b.FileNotFoundException, files.get_info, "missing")

        watch = files.watch_dir("a")
        files.remove("a/bytes")
        while not (events := watch.get_new_events()):
            time.sleep(0.02)
        watch.stop()
        self.assertEqual((events[0].name, events[0].type), ("bytes", e2b.FilesystemEventType.REMOVE))

    def test_lifecycle(self):
        self.assertEqual(self.box.get_info().metadata, self.owner)
        listed = e2b.Sandbox.list(e2b.SandboxQuery(metadata=self.owner)).next_items()
        self.assertEqual([item.sandbox_id for item in listed], [self.box.sandbox_id])
        self.assertGreater(self.box.get_metrics()[0].mem_total, 0)

        box = e2b.Sandbox.create(allow_internet_access=False)
        box.files.write("kept", "kept")
        box.set_timeout(600)
        box.update_network({"allow_out": ["allowed.example"], "deny_out": [e2b.ALL_TRAFFIC]})
        snapshot = box.create_snapshot()
        for copy in [e2b.Sandbox.create(snapshot.snapshot_id), *box.fork()]:
            self.assertEqual(copy.files.read("kept"), "kept")
            copy.kill()
        self.assertTrue(e2b.Sandbox.delete_snapshot(snapshot.snapshot_id))

        box.pause()
        self.assertEqual((box.get_info().state, box.is_running()), (e2b.SandboxState.PAUSED, False))
        self.assertEqual(e2b.Sandbox.connect(box.sandbox_id).files.read("kept"), "kept")
        self.assertEqual((box.kill(), box.kill()), (True, False))
        self.assertRaises(e2b.SandboxNotRunningException, box.commands.run, "true")

    def await_pause(self, box):
        box.set_timeout(1)
        while box.get_info().state != e2b.SandboxState.PAUSED:
            time.sleep(0.05)

    def test_auto_pause(self):
        box = e2b.Sandbox.create(lifecycle={"on_timeout": "pause"})
        self.addCleanup(box.kill)
        sleeper = box.commands.run("sleep 600", background=True)
        self.await_pause(box)
        self.assertEqual(box.get_info().lifecycle["on_timeout"], "pause")
        self.assertRaises(e2b.SandboxException, box.commands.run, "true")
        self.assertIn(sleeper.pid, [p.pid for p in box.connect().commands.list()])

    def test_auto_resume(self):
        box = e2b.Sandbox.create(lifecycle={"on_timeout": "pause", "auto_resume": True})
        self.addCleanup(box.kill)
        box.files.write("kept", "kept")
        self.await_pause(box)
        self.assertFalse(box.is_running())
        self.assertEqual(box.commands.run("cat kept").stdout, "kept")
        info = box.get_info()
        self.assertEqual(info.state, e2b.SandboxState.RUNNING)
        self.assertGreater(info.end_at.timestamp(), time.time() + 200)

    def test_code(self):
        table = self.box.run_code("import pandas; df = pandas.DataFrame({'b': [1, 2], 'a': ['é', 'y']}); df")
        self.assertEqual(list(table.results[0].data.items()), [("b", [1, 2]), ("a", ["é", "y"])])
        figure = self.box.run_code("df.plot();")
        self.assertEqual(base64.b64decode(figure.results[0].png)[:4], b"\x89PNG")

        context = self.box.create_code_context(cwd="/tmp")
        self.assertEqual(self.box.run_code("df", context=context).error.name, "NameError")
        self.assertIn(context.id, [each.id for each in self.box.list_code_contexts()])
        self.box.restart_code_context(context)
        self.box.remove_code_context(context)

    def test_charts(self):
        def chart_of(code):
            return self.box.run_code(f"import matplotlib.pyplot as plt; {code};").results[0].chart

        bars = chart_of("plt.bar(['a', 'b'], [3, 5], label='boxes'); plt.title('Sales'); plt.ylabel('Mass (kg)')")
        self.assertEqual((bars.type.value, bars.title, bars.y_unit), ("bar", "Sales", "kg"))
        described = [(bar.label, bar.value, bar.group) for bar in bars.elements]
        self.assertEqual(described, [("a", 3, "boxes"), ("b", 5, "boxes")])
        self.assertEqual(chart_of("plt.plot([1, 2], [4, 8])").elements[0].points, [(1, 4), (2, 8)])
        self.assertEqual(chart_of("plt.scatter([1], [4])").type.value, "scatter")
        self.assertEqual([part.angle for part in chart_of("plt.pie([1, 3])").elements], [90, 270])
        self.assertEqual(chart_of("plt.boxplot([1, 2, 3], patch_artist=True)").elements[0].median, 2)

    def test_an_ordinary_machine(self):
        self.assertEqual(self.box.commands.run("sudo id -u").stdout, "0\n")
        self.assertIn("MemTotal", self.box.files.read("/proc/meminfo"))
        context = self.box.create_code_context(cwd="/root")
        self.assertEqual(self.box.run_code("import os; os.getcwd()", context=context).text, "/root")

    def test_a_port_gets_the_query_and_the_masked_host(self):
        box = e2b.Sandbox.create(network={"mask_request_host": "inside:${PORT}"})
        self.addCleanup(box.kill)
        box.files.write("echo.py", ECHO_SERVER)
        next(iter(box.commands.run("python3 echo.py", background=True)))
        url = os.environ["E2B_API_URL"] + "/?z=1&w=400;700&raw"
        with urllib.request.urlopen(urllib.request.Request(url, headers={"Host": box.get_host(8000)})) as reply:
            self.assertEqual(reply.read(), b"inside:8000 /?z=1&w=400;700&raw")


class Async(unittest.IsolatedAsyncioTestCase):
    async def test_a_session(self):
        box = await interpreter.AsyncSandbox.create()
        events = asyncio.Queue()
        watch = await box.files.watch_dir("~", events.put_nowait)
        await box.files.write("note", "written")
        self.assertEqual((await events.get()).name, "note")
        await watch.stop()

        results = await asyncio.gather(*(box.commands.run(f"cat note; echo {i}") for i in range(4)))
        self.assertEqual([result.stdout for result in results], [f"written{i}\n" for i in range(4)])

        screen = bytearray()
        shell = await box.pty.create(e2b.PtySize(rows=24, cols=80), on_data=screen.extend)
        await box.pty.send_stdin(shell.pid, b"echo $((6 * 7)); exit\n")
        await shell.wait()
        self.assertIn(b"42", screen)

        lines = []
        cell = await box.run_code("print(open('note').read()); 6 * 7", on_stdout=lambda m: lines.append(m.line))
        self.assertEqual(("".join(lines), cell.text), ("written\n", "42"))

        await box.pause()
        again = await e2b.AsyncSandbox.connect(box.sandbox_id)
        sleeper = await again.commands.run("sleep 600", background=True)
        self.assertTrue(await box.kill())
        with self.assertRaises(e2b.SandboxNotRunningException):
            await sleeper.wait()


class Templates(unittest.TestCase):
    def test_a_template_is_built_tagged_and_started(self):
        context = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        (context / "src").mkdir()
        (context / "src/note").write_text("copied\n")
        template = (
            e2b.Template(file_context_path=context)
            .from_base_image()
            .set_envs({"LEVEL": "template"})
            .set_workdir("/app")
            .copy("src/*", "lib")
            .run_cmd("echo $LEVEL $(whoami) >>lib/note")
            .set_start_cmd("sleep 0.3; cp lib/note /tmp/started; sleep 600", "test -s /tmp/started")
        )
        built = e2b.Template.build(template, "built:v1", cpu_count=1, memory_mb=512)
        self.assertTrue(e2b.Template.exists("built"))
        self.assertRaises(e2b.SandboxException, e2b.Sandbox.create, "built")

        e2b.Template.assign_tags("built:v1", "default")
        e2b.Template.remove_tags("built", "v1")
        tags = e2b.Template.get_tags(built.template_id)
        self.assertEqual([(tag.tag, tag.build_id) for tag in tags], [("default", built.build_id)])
        for name in ("built", f"built:{built.build_id}"):
            with e2b.Sandbox.create(name) as box:
                output = box.commands.run("cat /tmp/started; echo $PWD $LEVEL").stdout
                self.assertEqual(output, "copied\ntemplate user\n/app template\n")

        e2b.Template.remove_tags("built", "default")
        self.assertFalse(e2b.Template.exists("built"))

    def test_a_failure_says_why(self):
        for reason, template in {
            "exit code 3\nbroken": e2b.Template().from_base_image().run_cmd("echo broken; exit 3"),
            "start command failed": e2b.Template().from_base_image().set_start_cmd("exit 4", "false"),
            "does not allow the image": e2b.Template().from_image("dir:/etc"),
        }.items():
            with self.assertRaisesRegex(e2b.BuildException, reason):
                e2b.Template.build(template, "failing")


if __name__ == "__main__":
    unittest.main()
