# What follows a dot in an id is dropped in reports, so that one waiver covers both rules.
# Messages hold no metavariables: matched code may contain a secret.
rules:
  - id: sql-from-strings
    languages: [python]
    severity: ERROR
    message: SQL is built from strings
    patterns:
      - pattern-either:
          - patterns:
              - pattern: f"...{$VALUE}..."
              - pattern: $SQL
          - pattern: $SQL % $VALUES
          - pattern: $SQL.format(...)
          - patterns:
              - pattern: $SQL + $VALUE
              - pattern-not: '"..." + "..."'
          - patterns:
              - pattern-inside: |
                  $QUERY = $SQL
                  ...
              - pattern-either:
                  - pattern: $QUERY % $VALUES
                  - pattern: $QUERY.format(...)
                  - pattern: $QUERY + $VALUE
      # Upper-case keywords, or a shape that prose ("select a date from") does not have.
      - metavariable-regex:
          metavariable: $SQL
          regex: |-
            (?sx) \(? \s* \w{0,2} ["']+ (?:\s|\\n)* (?:
                SELECT \s .* \b FROM \b | WITH \s .* \b AS \s* \(
              | (?:WHERE|AND|OR) \s+ \S+ \s* (?:[=<>]|LIKE|IN\b) | (?:ORDER|GROUP) \s+ BY \s
              | (?:INSERT \s+ INTO | DELETE \s+ FROM | UPDATE \s+ \S+ \s+ SET
                   | (?:DROP|ALTER|CREATE|TRUNCATE) \s+ TABLE) \b
              | (?i: select \s+ (?:distinct \s+)? [^\s,]+ (?:\s*,\s* [^\s,]+)* \s+ from \s+ \S+ \s+
                     (?:where|join|left|inner|order|group|limit) \b
                   | select \s+ \* \s+ from \b
                   | insert \s+ into \s+ \S+ \s* (?:\(|values|select)
                   | update \s+ \S+ \s+ set \s .* = | delete \s+ from \s+ \S+ \s+ where \b )
            )

  - id: sql-from-strings.executed
    languages: [python]
    severity: ERROR
    message: a string that was built at run time is executed as SQL
    patterns:
      - pattern-either:
          - pattern: $DB.$RUN(f"...{$VALUE}...", ...)
          - pattern: $DB.$RUN("..." % $VALUE, ...)
          - pattern: $DB.$RUN("...".format(...), ...)
          - pattern: $DB.$RUN("..." + $VALUE, ...)
      - pattern-not: $DB.$RUN("...", ...)
      - metavariable-regex:
          metavariable: $RUN
          regex: ^(execute|executemany|executescript|exec_driver_sql|fetchrow|fetchval)$

  - id: dynamic-code
    languages: [python]
    options: {symbolic_propagation: true}
    severity: ERROR
    message: code is made or loaded at run time
    pattern-either:
      - patterns:
          - pattern-either:
              - pattern: eval
              - pattern: exec
              - pattern: compile(...)
              - pattern: __import__
              - pattern: __builtins__
          - pattern-not-inside: |
              from $MODULE import compile
              ...
      - pattern: builtins.eval
      - pattern: builtins.exec
      - pattern: builtins.compile
      - pattern: builtins.__import__
      - pattern: getattr(builtins, ...)
      - pattern: vars(builtins)
      - pattern: builtins.__dict__
      - pattern: importlib.import_module
      - pattern: importlib.__import__
      - pattern: importlib.util.module_from_spec
      - pattern: sys.modules
      - pattern: getattr(os, ...)
      - pattern: vars(os)
      - pattern: os.__dict__
      - pattern: import runpy
      - pattern: import code
      - pattern: import codeop
      - pattern: import ctypes
      - pattern: import cffi

  - id: dynamic-code.star-import
    languages: [python]
    severity: ERROR
    message: a star import from this module hides what the code calls
    pattern-either:
      - pattern: from os import *
      - pattern: from os.path import *
      - pattern: from sys import *
      - pattern: from asyncio import *
      - pattern: from importlib import *

  - id: subprocess
    languages: [python]
    options: {symbolic_propagation: true}
    severity: ERROR
    message: another process is started
    pattern-either:
      - pattern: import subprocess
      - pattern: import multiprocessing
      - pattern: import pty
      - pattern: import pexpect
      - pattern: import sh
      - pattern: import posix
      - pattern: subprocess.$RUN(...)
      - pattern: asyncio.create_subprocess_exec
      - pattern: asyncio.create_subprocess_shell
      - pattern: asyncio.subprocess.$RUN(...)
      - pattern: anyio.run_process
      - pattern: anyio.open_process
      - pattern: concurrent.futures.ProcessPoolExecutor
      - pattern: $LOOP.subprocess_exec(...)
      - pattern: $LOOP.subprocess_shell(...)
      - patterns:
          - pattern: os.$RUN
          - metavariable-regex:
              metavariable: $RUN
              regex: ^(system|popen|fork|forkpty|startfile|exec[lv]p?e?|spawn[lv]p?e?|posix_spawnp?)$

  - id: direct-network
    languages: [python]
    options: {symbolic_propagation: true}
    severity: ERROR
    message: the network is reached without ctx
    pattern-either:
      - pattern: import socket
      - pattern: import _socket
      - pattern: import socketserver
      - pattern: import http.client
      - pattern: import http.server
      - pattern: import urllib.request
      - pattern: import xmlrpc
      - pattern: import ftplib
      - pattern: import imaplib
      - pattern: import poplib
      - pattern: import smtplib
      - pattern: import telnetlib
      - pattern: import aiohttp
      - pattern: import aiosmtplib
      - pattern: import anthropic
      - pattern: import boto3
      - pattern: import botocore
      - pattern: import grpc
      - pattern: import httpcore
      - pattern: import httpx
      - pattern: import openai
      - pattern: import paramiko
      - pattern: import pycurl
      - pattern: import requests
      - pattern: import urllib3
      - pattern: import websocket
      - pattern: import websockets
      - pattern: urllib.request.urlopen
      - pattern: asyncio.open_connection
      - pattern: asyncio.open_unix_connection
      - pattern: asyncio.start_server
      - pattern: asyncio.start_unix_server
      - pattern: anyio.connect_tcp
      - pattern: anyio.connect_unix
      - pattern: $LOOP.create_datagram_endpoint(...)
      - pattern: $LOOP.create_connection($FACTORY, $HOST, ...)
      - pattern: $LOOP.getaddrinfo(...)

  - id: direct-database
    languages: [python]
    severity: ERROR
    message: a database is reached without ctx
    pattern-either:
      - pattern: import sqlite3
      - pattern: import _sqlite3
      - pattern: import dbm
      - pattern: import shelve
      - pattern: import aiomysql
      - pattern: import aiosqlite
      - pattern: import asyncpg
      - pattern: import duckdb
      - pattern: import motor
      - pattern: import mysql
      - pattern: import MySQLdb
      - pattern: import oracledb
      - pattern: import peewee
      - pattern: import pg8000
      - pattern: import psycopg
      - pattern: import psycopg_pool
      - pattern: import psycopg2
      - pattern: import pymongo
      - pattern: import pymysql
      - pattern: import pyodbc
      - pattern: import redis
      - pattern: import sqlalchemy
      - pattern: import sqlmodel
      - pattern: import supabase

  - id: direct-environment
    languages: [python]
    options: {symbolic_propagation: true}
    severity: ERROR
    message: the environment is reached without ctx
    pattern-either:
      - pattern: import dotenv
      - pattern: import pydantic_settings
      - pattern: os.path.expandvars
      - pattern-regex: /proc/\w+/environ
      - patterns:
          - pattern: os.$READ
          - metavariable-regex:
              metavariable: $READ
              regex: ^(environb?|getenvb?|putenv|unsetenv)$
