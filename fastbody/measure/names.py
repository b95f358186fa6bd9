"""The names of the dimensions, in label order."""

DIMENSIONS = (
    "chest_circumference",
    "height",
    "inseam",
    "left_arm_length",
    "pelvis_circumference",
    "right_arm_length",
    "shoulder_width",
    "waist_circumference",
)
