package policy

var BuiltInVariables = builtInVariables
