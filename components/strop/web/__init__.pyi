from . import credentials as credentials
from .app import create_server as create_server
from .app import listen as listen
from .credentials import access_token as access_token
from .credentials import password as password
