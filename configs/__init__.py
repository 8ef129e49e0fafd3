"""The bundled configurations, installed as pdfscan.configs."""
