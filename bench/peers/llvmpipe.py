"""Rendering with Mesa's llvmpipe through moderngl, unthreaded, at twice the size."""

import os

import moderngl
import numpy as np
from PIL import Image
from scipy.sparse import csr_array

from fastbody.render.look import BACKGROUND, LIGHTING

VERTEX_SHADER = """
#version 330
in vec3 position;
in float grey;
uniform mat4 camera;
out float level;
void main() { gl_Position = camera * vec4(position, 1); level = grey / 255; }
"""
FRAGMENT_SHADER = """
#version 330
in float level;
out float colour;
void main() { colour = level; }
"""
SIZE, FOCAL, PITCH, NEAR, FAR = 200, 375.0, np.radians(5), 0.01, 10.0


def clip_matrix(distance: float) -> np.ndarray:
    """OpenGL's matrix for the paper's camera, upside down so that rows are read from the top."""
    sin, cos, scale = np.sin(PITCH), np.cos(PITCH), 2 * FOCAL / SIZE
    view = np.array([[1, 0, 0, 0], [0, cos, -sin, 0], [0, sin, cos, 0], [0, 0, 0, 1]])
    view[:3, 3] = -distance * view[:3, 2]
    depth = [0, 0, (FAR + NEAR) / (NEAR - FAR), 2 * FAR * NEAR / (NEAR - FAR)]
    return np.array([[scale, 0, 0, 0], [0, -scale, 0, 0], depth, [0, 0, -1, 0]]) @ view


class LlvmpipeRenderer:
    def __init__(self, faces: np.ndarray, size: int = SIZE) -> None:
        os.environ.update(LP_NUM_THREADS="0", LIBGL_ALWAYS_SOFTWARE="1")
        self._faces, count = faces.astype(np.intp).T.copy(), int(faces.max()) + 1
        corners = faces.ravel(), np.arange(faces.size) // 3
        self._around = csr_array((np.ones(faces.size, np.float32), corners))
        context = moderngl.create_context(standalone=True, backend="egl")
        context.enable(moderngl.DEPTH_TEST | moderngl.CULL_FACE)
        context.front_face = "cw"
        self._program = context.program(
            vertex_shader=VERTEX_SHADER, fragment_shader=FRAGMENT_SHADER
        )
        self._buffer = context.buffer(reserve=16 * count, dynamic=True)
        layout = [(self._buffer, "3f 1f", "position", "grey")]
        self._mesh = context.vertex_array(self._program, layout, context.buffer(faces.astype("i4")))
        self._size, samples = size, (2 * size, 2 * size)
        self._target = context.framebuffer(
            context.renderbuffer(samples, 1), context.depth_renderbuffer(samples)
        )
        self._target.use()

    def __call__(self, vertices: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """Return uint8 [views, size, size] for one mesh."""
        self._buffer.write(np.column_stack([vertices, self._light(vertices)]).astype("f4"))
        images = np.empty((len(distances), self._size, self._size), np.uint8)
        for view, distance in enumerate(distances):
            self._program["camera"].write(clip_matrix(distance).T.astype("f4").tobytes())
            self._target.clear(BACKGROUND / 255)
            self._mesh.render()
            samples = Image.frombytes("L", self._target.size, self._target.read(components=1))
            images[view] = np.asarray(samples.reduce(2))
        return images

    def _light(self, vertices: np.ndarray) -> np.ndarray:
        def unit(vectors: np.ndarray) -> np.ndarray:
            return vectors / np.sqrt(np.einsum("ij,ij->i", vectors, vectors))[:, None]

        a, b, c = vertices.take(self._faces, axis=0)
        normals = unit(self._around @ np.cross(b - a, c - a))
        towards = unit(np.array(LIGHTING.lamp, np.float32) - vertices)
        halfway = unit(towards + np.array([0, 0, 1], np.float32))
        diffuse, shine = (np.einsum("ij,ij->i", normals, v).clip(0) for v in (towards, halfway))
        return (
            LIGHTING.ambient + LIGHTING.diffuse * diffuse + LIGHTING.gloss * shine.clip(0.05) ** 16
        )
