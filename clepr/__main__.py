from clepr.cli import app

app(prog_name="clepr")
