<?xml version="1.0" encoding="UTF-8"?>
<Mission xmlns="http://ProjectMalmo.microsoft.com">
  <About>
    <Summary>A sheep in a field.</Summary>
  </About>
  <ServerSection>
    <ServerHandlers>
      <FlatWorldGenerator generatorString="3;7,18*1,2;1;"/>
      <DrawingDecorator>
        <DrawBlock x="2" y="20" z="2" type="planks"/>
        <DrawEntity x="3.5" y="20" z="3.5" type="Sheep"/>
      </DrawingDecorator>
    </ServerHandlers>
  </ServerSection>
  <AgentSection>
    <Name>Tester</Name>
    <AgentStart>
      <Placement x="0.5" y="20" z="0.5"/>
    </AgentStart>
    <AgentHandlers>
      <VideoProducer>
        <Width>64</Width>
        <Height>64</Height>
      </VideoProducer>
      <DiscreteMovementCommands/>
    </AgentHandlers>
  </AgentSection>
</Mission>
