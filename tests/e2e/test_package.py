import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_installed_wheel_runs_the_demo_despite_user_modules_with_clashing_names(tmp_path):
    source, environment, working_directory = (
        tmp_path / name for name in ("source", "venv", "work")
    )
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "mlflow", "*.db"),
    )
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation"]
    build += ["--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True, cwd=tmp_path)
    [wheel] = tmp_path.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        wheel_members = set(archive.namelist())
    assert {name.split("/")[0] for name in wheel_members if "dist-info" not in name} == {"harness"}
    assert {str(path.relative_to(ROOT)) for path in ROOT.glob("harness/**/*.py")} <= wheel_members

    venv.create(environment)
    install = ["--python", environment / "bin" / "python"]
    install += ["install", "--no-deps", "--no-index", wheel]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True, capture_output=True)
    # Reuse the installed dependencies. A directory in a .pth file adds no editable installs.
    site_packages = next(environment.glob("lib/*/site-packages"))
    (site_packages / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    working_directory.mkdir()
    for name in ("tasks", "architectures", "embeddings"):
        (working_directory / f"{name}.py").write_text("raise SystemExit('imported a user module')")

    demo = ["sweep", "--task", "demo", "--arch", "tfidf", "--trials", "1", "--seeds", "1"]
    for arguments in (demo, ["fetch", "--embeddings", "demo"], ["new", "architecture", "mine"]):
        command = [environment / "bin" / "harness", *arguments]
        process = subprocess.run(
            command, cwd=working_directory, capture_output=True, text=True, check=False
        )
        assert process.returncode == 0, process.stderr
    assert "synthetic" in (working_directory / "leaderboard.md").read_text()
