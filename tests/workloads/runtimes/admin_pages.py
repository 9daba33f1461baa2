"""Has Django's admin application serve its pages for users, so many times."""

import sys

import django
from django.conf import settings

APPS = ["admin", "auth", "contenttypes", "sessions", "messages"]
MIDDLEWARE = ["sessions.middleware.Session", "auth.middleware.Authentication", "messages.middleware.Message"]
PROCESSORS = ["template.context_processors.request", "contrib.auth.context_processors.auth"]
settings.configure(
    SECRET_KEY="for a test",
    ALLOWED_HOSTS=["*"],
    ROOT_URLCONF=__name__,
    STATIC_URL="/static/",
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
    INSTALLED_APPS=[f"django.contrib.{name}" for name in APPS],
    MIDDLEWARE=[f"django.contrib.{name}Middleware" for name in MIDDLEWARE],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {"context_processors": [f"django.{name}" for name in PROCESSORS]},
        }
    ],
)
django.setup()

from django.contrib import admin
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client
from django.urls import path

urlpatterns = [path("admin/", admin.site.urls)]
call_command("migrate", verbosity=0, skip_checks=True)
User.objects.bulk_create(User(username=f"user{number}") for number in range(100))
client = Client()
client.force_login(User.objects.create_superuser("root"))
for _ in range(int(sys.argv[1])):
    for page in ["", "auth/user/", "auth/user/1/change/"]:
        assert client.get(f"/admin/{page}").status_code == 200
